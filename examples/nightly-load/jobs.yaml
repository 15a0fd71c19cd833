# Each night: extract two tables for the day before, and load them together.
#
#   tockwork backfill night --from 2027-02-01 --to 2027-02-28 --parallel 3 --wait
#   tockwork pipelines night      # which days failed
#   tockwork rerun RUN --failed   # repairs one day; the same backfill again repairs them all
timezone: Europe/Oslo

vars:
  api: https://api.example.com

jobs:
  night:
    schedule: { kind: daily, time: '01:30' }
    action:
      kind: value
      value: { day: "{{ $run.scheduledFor | shift('-1d') | date }}" }

  orders:
    schedule: { kind: afterParent, parent: night }
    action: { kind: http, url: '{{ $vars.api }}/orders/{{ $parent.day }}' }

  visits:
    schedule: { kind: afterParent, parent: night }
    action: { kind: http, url: '{{ $vars.api }}/visits/{{ $parent.day }}' }

  # The parents all descend from `night`, so only runs of the same night are joined.
  load:
    schedule: { kind: afterAll, parents: [night, orders, visits] }
    action:
      kind: http
      method: PUT
      url: '{{ $vars.api }}/warehouse/{{ $parents.night.day }}'
      json:
        orders: '{{ $parents.orders.body }}'
        visits: '{{ $parents.visits.body }}'
