from cnngrader.cli import main

raise SystemExit(main())
