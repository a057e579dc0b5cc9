import sys

from torchbo.cli import main

sys.exit(main())
