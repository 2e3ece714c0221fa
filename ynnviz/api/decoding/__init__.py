"""Language models: `decoder` has the public class, and `generation` what it gives."""
