self-hosted-runner:
  labels: [soi-performance]
