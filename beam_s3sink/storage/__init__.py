"""Where bytes go: S3, a local folder, and staging."""
