env_config:
  crossings: 10
