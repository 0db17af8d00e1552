from wayside.cli import main

raise SystemExit(main())
