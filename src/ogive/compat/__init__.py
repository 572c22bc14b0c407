"""Stand-ins for functions of other libraries, with the same arguments, dtypes and errors."""
