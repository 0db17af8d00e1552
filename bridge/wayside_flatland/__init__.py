"""Rail policies inside flatland-rl. It joins the platform to one domain, so it belongs to neither."""

FLATLAND_VERSION = "4.3.0"
