"""Reading and writing files: data, problems, models and predictions."""
