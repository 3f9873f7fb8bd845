from .coco import CocoExporter as CocoExporter
