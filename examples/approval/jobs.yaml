# A refund is paid only when someone has approved it.
#
#   tockwork run approve-refund --input '{"order": "A-17", "amount": 120}'
#   tockwork answer RUN           # or open the link that was sent; --reject refuses
vars:
  api: https://api.example.com

jobs:
  approve-refund:
    steps:
      - kind: http
        method: POST
        url: '{{ $vars.api }}/messages'
        json:
          text: 'Refund {{ $input.amount }} for order {{ $input.order }}?'
          link: '{{ $run.callbackUrl }}'
      - { kind: callback, timeout: 3d }
      - { kind: value, value: '{{ $input }}' }

  pay:
    schedule: { kind: afterParent, parent: approve-refund }
    retry: 3
    action:
      kind: http
      method: POST
      url: '{{ $vars.api }}/refunds'
      json: '{{ $parent }}'
