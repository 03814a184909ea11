"""The session, Hadoop's file system, and the bridge between DataFrames and arrays."""
