//! The macro that turns one declaration of each option into all that is needed of it.

/// Defines `Options`, `Settings` and the code that must visit each of their fields.
///
/// An entry is a doc comment, which is also the flag's help, then clap's attribute and perhaps serde's,
/// then `name: Type`. It may go on with `valid` and a [`Range`](super::rules::Range), and with `applies` and a
/// [`Scope`](super::rules::Scope). The three sections differ in the fields that an entry gets:
///
/// | Section | In `Options` | In `Settings` |
/// | --- | --- | --- |
/// | `options` | `Type` | none |
/// | `settings` | `Option<Type>` | `Type` |
/// | `optional_settings` | `Option<Type>` | `Option<Type>` |
///
/// The run's length is written out here, since it alone has two fields in `Options`.
macro_rules! declare {
    (
        options { $($options:tt)* }
        settings { $(
            $(#[doc = $doc:tt])+ #[arg $arg:tt]
            $name:ident: $type:ty $(, valid $range:expr)? $(, applies $scope:expr)?;
        )* }
        optional_settings { $(
            $(#[doc = $optional_doc:tt])+ #[arg $optional_arg:tt]
            $optional:ident: $optional_type:ty
            $(, valid $optional_range:expr)? $(, applies $optional_scope:expr)?;
        )* }
    ) => {
        declare! {
            @options
            $($options)*
            $(
                $(#[doc = $doc])+ #[arg $arg]
                $name: Option<$type> $(, valid $range)? $(, applies $scope)?;
            )*
            $(
                $(#[doc = $optional_doc])+ #[arg $optional_arg]
                $optional: Option<$optional_type> $(, valid $optional_range)? $(, applies $optional_scope)?;
            )*
        }

        /// How a run trained, as its model file records it: the [`Options`] of the same names, completed.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct Settings {
            $($(#[doc = $optional_doc])+ pub $optional: Option<$optional_type>,)*
            /// Passes over the text.
            #[serde(serialize_with = "super::epochs::serialize")]
            pub epochs: f64,
            $($(#[doc = $doc])+ pub $name: $type,)*
        }

        impl Settings {
            /// Takes the value of each option that is given.
            pub(super) fn override_with(&mut self, options: &Options) {
                self.epochs = options.fractional_epochs.unwrap_or(self.epochs);
                $(self.$name = options.$name.unwrap_or(self.$name);)*
                $(self.$optional = options.$optional.or(self.$optional);)*
            }
        }
    };

    (@options $(
        $(#[doc = $doc:tt])+ #[arg $arg:tt] $(#[serde $serde:tt])?
        $name:ident: $type:ty $(, valid $range:expr)? $(, applies $scope:expr)?;
    )*) => {
        /// Choices for a training run. Whatever is left unset follows from the preset and the size of the
        /// text, or on resuming from the checkpoint.
        ///
        /// Name those that you want, and end with `..Options::default()`.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None))]
        pub struct Options {
            $(
                $(#[doc = $doc])+
                #[cfg_attr(feature = "cli", arg(long), arg $arg)]
                $(#[serde $serde])?
                pub $name: $type,
            )*
            /// Whole passes over the text. For part of one, set `fractional_epochs` instead.
            #[cfg_attr(feature = "cli", arg(skip))]
            // Either field is written as "epochs", which is read back into `fractional_epochs`.
            #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
            pub epochs: Option<u32>,
            #[doc(hidden)]
            #[cfg_attr(feature = "cli", arg(skip))]
            #[serde(skip)]
            pub _more: crate::MoreFields,
        }

        impl Situation {
            /// Whether the option of this name applies. A name that is no option's always does.
            pub(crate) fn takes(&self, name: &str) -> bool {
                match name {
                    $($(stringify!($name) => $scope.obstacle(self).is_none(),)?)*
                    _ => true,
                }
            }
        }

        impl Options {
            /// These options, with `fallback`'s in place of those that are unset.
            pub(in crate::train) fn or(&self, fallback: &Self) -> Self {
                let unset = Self::default();
                let mut merged = fallback.clone();
                $(if self.$name != unset.$name {
                    merged.$name.clone_from(&self.$name);
                })*
                merged
            }

            /// Refuses a value that is out of range.
            pub(super) fn check_ranges(&self) -> Result<()> {
                $($(if let Some(value) = self.$name {
                    $range.check(stringify!($name), value as f64)?;
                })?)*
                Ok(())
            }

            /// Refuses an option that this run would ignore.
            pub(super) fn check_scopes(&self, run: &Situation) -> Result<()> {
                let unset = Self::default();
                $($(if self.$name != unset.$name {
                    $scope.check(stringify!($name), &self.$name, run)?;
                })?)*
                Ok(())
            }
        }
    };
}
pub(super) use declare;
