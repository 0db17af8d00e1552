"""The built-in networks, and the demand and disruptions that are drawn for them."""
