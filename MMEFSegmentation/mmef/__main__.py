"""`python -m mmef`, which is also how `torchrun -m mmef` starts."""

from mmef.cli.main import main

raise SystemExit(main())
