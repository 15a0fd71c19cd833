# A small bakery that needs no network: orders come in, are sorted and baked.
defaults:
  tags: [example]
  retention: 1d

jobs:
  take-orders:
    description: Collects the orders of the last few seconds
    schedule: { kind: interval, every: 5s }
    catchUp: none
    action: { kind: python, call: 'bakery:take_orders' }

  sort-orders:
    description: Chooses a branch by how many orders there are
    schedule: { kind: afterParent, parent: take-orders }
    action:
      kind: switch
      cases:
        - { when: $parent.orders | length > 2, branch: rush }
      default: calm

  call-for-help:
    description: Runs only on the rush branch
    schedule: { kind: afterParent, parent: sort-orders, branch: rush }
    action:
      kind: value
      value: '{{ $parent.orders | length }} orders are waiting'

  bake:
    description: One run for each order, two at a time
    schedule: { kind: afterParent, parent: take-orders, forEach: $parent.orders }
    concurrency: 2
    retry: { count: 1, delays: [2s] }
    onFailure: apologise
    action:
      kind: python
      call: bakery:bake
      with: { item: '{{ $item.item }}', count: '{{ $item.count }}' }

  apologise:
    description: Runs when baking has failed for good. Raise an error in bakery.py to see it
    action: { kind: value, value: 'Sorry: {{ $failure.error }}' }

  open-shop:
    description: A cron schedule in a zone of its own
    schedule: |
      TZ=Europe/Helsinki
      0 7 * * Mon-Sat  # closed on Sundays
    action:
      kind: value
      value: "Open on {{ $run.scheduledFor | date('%A') }}"

  # A pipeline with a failure to repair. In the console, open close-till and choose Show runs.
  # Then choose a red slot and press Rerun failed: the bank answers, and the books are done.
  close-till:
    description: Starts the bookkeeping, whose failures can be repaired from Show runs
    schedule: { kind: interval, every: 10s }
    catchUp: none
    action: { kind: value, value: { tills: [counter, window] } }

  count-cash:
    description: One run for each till
    schedule: { kind: afterParent, parent: close-till, forEach: $parent.tills }
    action: { kind: value, value: '{{ $item | length * 40 }}' }

  settle-cards:
    description: The bank is down for every other slot, but answers a rerun
    schedule: { kind: afterParent, parent: close-till }
    action:
      kind: python
      call: bakery:settle_cards
      with: { trigger: '{{ $run.trigger }}' }

  do-the-books:
    description: Joins the cash and the cards of one slot
    schedule: { kind: afterAll, parents: [count-cash, settle-cards] }
    action: { kind: value, value: '{{ $parents }}' }
