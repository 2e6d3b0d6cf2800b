//! The files that `crosstie demo` and `crosstie samples` use. They are a crate so that they go wherever the program is packaged.

pub struct File {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! files {
    ($folder:literal: $($constant:ident = $name:literal),+) => {
        $(pub const $constant: crate::File = crate::File { name: $name, text: include_str!(concat!($folder, "/", $name)) };)+
    };
}

pub mod crm_erp {
    files!("crm-erp": MODEL = "crosstie.yaml", CRM = "crm.sql", ERP = "erp.sql");
}

pub mod wholesale {
    files!("wholesale": MODEL = "crosstie.yaml", PUBLISHER = "companies.yaml", LEADS = "fair.csv");
    files!("wholesale": MONDAY = "monday.sql", TUESDAY = "tuesday.sql");
}

pub mod samples {
    files!("samples": CRM = "crm.sql", ERP = "erp.sql");
}
