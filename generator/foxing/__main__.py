import sys

from foxing.cli import main

sys.exit(main())
