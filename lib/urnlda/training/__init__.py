"""The sweep loop, and the engines that carry it out."""
