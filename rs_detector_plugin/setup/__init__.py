"""Installing the backend into the QGIS profile."""
