"""What a run can have besides plain Greeks, each in a folder of its own."""
