"""From files of ratings to splits and chat samples."""
