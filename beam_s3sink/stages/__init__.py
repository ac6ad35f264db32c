"""The Beam side of the sink: chunk, roll, barrier and write."""
