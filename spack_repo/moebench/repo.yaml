repo:
  namespace: moebench
  api: v2.2
