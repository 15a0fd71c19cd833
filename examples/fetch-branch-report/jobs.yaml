# Each morning: fetch a service's figures, then send either a report or an alert.
timezone: Europe/Helsinki

vars:
  api: https://api.example.com
  errorLimit: 10

defaults:
  onFailure: report-failure

jobs:
  fetch-stats:
    schedule: { kind: daily, time: '09:00' }
    retry: 2
    action: { kind: http, url: '{{ $vars.api }}/stats' }

  # A switch passes its parent's output on, so its children see the response too.
  triage:
    schedule: { kind: afterParent, parent: fetch-stats }
    action:
      kind: switch
      cases:
        - { when: $parent.body.errors > $vars.errorLimit, branch: unhealthy }
      default: healthy

  report:
    schedule: { kind: afterParent, parent: triage, branch: healthy }
    steps:
      - name: summary
        kind: python
        call: tasks:summarise
        with: { stats: '{{ $parent.body }}' }
      - kind: http
        method: POST
        url: '{{ $vars.api }}/reports'
        json: { text: '{{ $steps.summary }}' }

  alert:
    schedule: { kind: afterParent, parent: triage, branch: unhealthy }
    action:
      kind: http
      method: POST
      url: '{{ $vars.api }}/alerts'
      json: { text: '{{ $parent.body.errors }} errors; the limit is {{ $vars.errorLimit }}' }

  report-failure:
    action:
      kind: http
      method: POST
      url: '{{ $vars.api }}/alerts'
      json: { text: '{{ $failure.job }} failed: {{ $failure.error }}' }
