"""From a record to its destination. Plain Python: no Beam, no boto3."""
