from .text_report import format_check_result as format_check_result
from .text_report import format_interval as format_interval
from .text_report import format_run_table as format_run_table
from .writer import report as report
