"""The widget, logic and self-test of the KeypointKDE module."""

import sys
from pathlib import Path

# Once installed, the engine lies beside the modules. In a checkout it is one folder further up.
_root = Path(__file__).resolve().parents[2]
if (_root / "brainpatterns" / "api.py").is_file() and str(_root) not in sys.path:
    sys.path.insert(0, str(_root))
