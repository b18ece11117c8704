"""The models that a site keeps, and how it checks and adopts a new one."""
