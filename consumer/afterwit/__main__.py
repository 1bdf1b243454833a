from afterwit.cli.main import main

raise SystemExit(main())
