# Include this file under a Beam YAML pipeline's providers. See docs/yaml.md.
- type: python
  config: {}
  transforms:
    WriteToS3: beam_s3sink.provider.WriteToS3
    ReadFromS3Queue: beam_s3sink.provider.ReadFromS3Queue
    ReadFromFiles: beam_s3sink.provider.ReadFromFiles
    WriteToSplunkHec: beam_s3sink.provider.WriteToSplunkHec
    WriteToSignalFx: beam_s3sink.provider.WriteToSignalFx
    WriteToKinesis: beam_s3sink.provider.WriteToKinesis
    WriteToKafka: beam_s3sink.provider.WriteToKafka
    WriteToEventHubs: beam_s3sink.provider.WriteToEventHubs
    WriteToNull: beam_s3sink.provider.WriteToNull
