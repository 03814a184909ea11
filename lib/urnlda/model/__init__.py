"""The trained model: store, load, fold in. No Spark."""
