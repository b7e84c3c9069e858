"""Before anyone is graded in an environment, a tiny notebook with a known result is."""
