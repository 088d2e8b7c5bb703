"""What is done with models and runs: fitting one or many, asking, predicting, simulating, comparing, calibrating."""
