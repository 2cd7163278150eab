import sys

from brainpatterns.cli.main import main

sys.exit(main())
