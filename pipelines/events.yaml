# Keeps the failed requests among some events, as gzipped JSON lines by tenant and day.
#
#   TARGET=s3://my-bucket python -m apache_beam.yaml.main --yaml_pipeline_file=pipelines/events.yaml
pipeline:
  type: chain
  transforms:
    - type: Create
      config:
        elements:
          - {id: 1, tenant: acme, status: 200, time: "2025-03-01T23:59:58Z"}
          - {id: 2, tenant: acme, status: 503, time: "2025-03-01T23:59:59Z"}
          - {id: 3, tenant: acme, status: 500, time: "2025-03-02T00:00:00Z"}
          - {id: 4, tenant: globex, status: 502, time: "2025-03-02T00:00:01Z"}
    - type: Filter
      config:
        language: python
        keep: status >= 500
    - type: WriteToS3
      config:
        bucket: {from_env: TARGET}
        prefix: "failures/tenant=#{tenant}/dt=#{datetime:yyyy-MM-dd}"
        timestamp_field: time
        compression: gzip

providers:
  - include: ../beam_s3sink/provider.yaml
