config:
  variables:
    SAMPLE_REGION: south
