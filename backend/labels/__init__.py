"""Vector layers, CSV, COCO, YOLO, VOC and DOTA labels, read into one scene type."""
