"""What every engine offers: blocks to map over, files, and tables to scan. No Spark."""
