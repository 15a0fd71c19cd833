# On the shared stack this job lasts only until the first test ends. Tests apply jobs of their own,
# which may call tasks.py.
jobs:
  hello:
    action: { kind: python, call: 'tasks:echo', with: { value: hello } }
