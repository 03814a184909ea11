from urnlda.cli import main

raise SystemExit(main())
