"""Between QGIS's layers and the files that the backend reads and writes."""
