"""A planner that searches for routes in the gaps between trains, and repairs them as things go wrong."""
