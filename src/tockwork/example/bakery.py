"""The example's Python actions."""

import random
from typing import Any

from tockwork import Context

MENU = ["rye bread", "cinnamon bun", "croissant", "blueberry pie"]


def take_orders(ctx: Context) -> dict[str, Any]:
    items = random.sample(MENU, random.randint(1, 3))
    print(f"{len(items)} new orders")
    return {"orders": [{"item": item, "count": random.randint(1, 12)} for item in items]}


def bake(ctx: Context, item: str, count: int) -> dict[str, Any]:
    print(f"Baking {count} x {item}")
    return {"baked": item, "count": count}


def settle_cards(ctx: Context, trigger: str) -> int:
    if trigger == "parent" and ctx.scheduled_for.second // 10 % 2:
        raise ConnectionError("the bank does not answer; Rerun failed tries it again")
    return random.randint(100, 900)
