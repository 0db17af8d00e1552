"""The option `control: flatland`: policies drive with Flatland's own actions, and nothing keeps them apart."""
