repo:
  namespace: rankwire
  api: v2.2
