repo:
  namespace: ropewalk
  api: v2.0
