"""Programs that time something in a fresh process. They import nothing early."""
