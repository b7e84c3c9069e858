"""Find a class's submissions (`intake`) and read each one (`reader`)."""
