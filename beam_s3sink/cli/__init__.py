"""The `beam-s3sink` command. Nothing here imports Beam until the arguments are known to be right."""
