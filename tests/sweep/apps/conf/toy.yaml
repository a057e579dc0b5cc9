defaults:
  - _self_
  - optimizer: sgd
  - hparams_search: null

x: 0.5
n: 1
item: null
fault: none
gated: false
scale: 1
token: ${oc.env:TOY_TOKEN,none}
reports: number
