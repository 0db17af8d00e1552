from wayside.cli.main import main

raise SystemExit(main())
