"""The engines, which move data and nothing else. Outside `ml`, only here is pyspark imported."""
