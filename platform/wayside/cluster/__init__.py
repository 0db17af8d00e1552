"""Jobs on a Ray cluster, and the resources that they need."""
